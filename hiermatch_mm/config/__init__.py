"""Reading configs, and refusing the ones with a mistake."""

from hiermatch_mm.config.check import check_config
from hiermatch_mm.config.load import CONFIGS, apply_options, load_config

__all__ = ["CONFIGS", "apply_options", "check_config", "load_config"]
