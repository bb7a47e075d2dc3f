"""What model files call this half's methods. A name, once released, is kept for good."""

from attack_attribution.detectors import DETECTORS
from forensic_core.model_names import ModelNames

NAMES = ModelNames(
    registries=[DETECTORS],
    parts={
        "network": "attack_attribution.detectors._fingerprint.network:Network",
        "convolution": "attack_attribution.detectors._fingerprint.convolution:Convolution",
        "scanner": "attack_attribution.scanning.scanner:Scanner",
        "calibration": "attack_attribution.scanning.calibration:Calibration",
        "alarm": "attack_attribution.scanning.alarm:Alarm",
        "limits": "attack_attribution.scanning.limits:Limits",
        "naming": "attack_attribution.scanning.naming:Naming",
        "attributor": "attack_attribution.investigation.comparing.attributor:Attributor",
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
