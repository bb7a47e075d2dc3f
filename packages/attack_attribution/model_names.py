"""What model files call this half's methods. A name, once released, is kept for good."""

from attack_attribution.detectors import DETECTORS
from forensic_core.model_names import ModelNames

NAMES = ModelNames(
    registries=[DETECTORS],
    parts={
        "network": "attack_attribution.fingerprint.network:Network",
        "scanner": "attack_attribution.scanning.scanner:Scanner",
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
