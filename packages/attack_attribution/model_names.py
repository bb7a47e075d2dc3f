"""What model files call this half's methods. A name, once released, is kept for good."""

from attack_attribution.detectors import DETECTORS
from forensic_core.model_names import ModelNames

NAMES = ModelNames(
    registries=[DETECTORS],
    parts={
        "scanner": "attack_attribution.scanning.scanner:Scanner",
        "wide_and_deep": "attack_attribution.detectors.wide:WideAndDeep",
        "trunk": "attack_attribution.detectors._networks.trunk:Trunk",
        "tile_pooling": "attack_attribution.detectors._networks.pooling:TilePooling",
        "network": "attack_attribution.detectors._networks.perceptron:Perceptron",
        "conformal_calibration": "attack_attribution.scanning.calibration:Calibration",
        "binned_scores": "attack_attribution.scanning.calibration:BinnedScores",
        "power_model": "attack_attribution.scanning.power:PowerModel",
        "naming": "attack_attribution.scanning.naming:Naming",
        "guard": "attack_attribution.scanning.guard:SavedGuard",
        "fusion": "attack_attribution.consistency.fusion:Fusion",
        "fusions": "attack_attribution.consistency.fusion:Fusions",
        "attributor": "attack_attribution.consistency.attributor:Attributor",
        # These are only in files of earlier releases.
        "detector/wide": "attack_attribution.migrations:WideV2",
        "calibration": "attack_attribution.migrations:CalibrationV2",
        "limits": "attack_attribution.migrations:LimitsV2",
        "alarm": None,
        "convolution": None,
    },
    version_1={
        "attack_attribution.detectors.cooccurrence:Cooccurrence": "detector/cooccurrence",
        "attack_attribution.detectors.direct:Direct": "detector/direct",
        "attack_attribution.detectors.laplacian:Laplacian": "detector/laplacian",
        "attack_attribution.detectors.residual:Residual": "detector/residual",
        "attack_attribution.fingerprint.network:Network": "network",
        "attack_attribution.scanning.scanner:Scanner": "scanner",
    },
)
