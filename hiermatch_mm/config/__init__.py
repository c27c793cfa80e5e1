"""Reading configs, and refusing the ones with a mistake."""

from hiermatch_mm.config.check import check_config
from hiermatch_mm.config.load import CONFIGS, load_config

__all__ = ["CONFIGS", "check_config", "load_config"]
