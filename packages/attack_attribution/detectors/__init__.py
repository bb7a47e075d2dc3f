"""One detector a module."""

from attack_attribution.detector import Detector
from forensic_core.registry import Registry

DETECTORS: Registry[Detector] = Registry("detector", __name__, Detector)
