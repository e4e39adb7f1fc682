"""The driver for Oda, the SDK server of DeepSeek Harness."""

from turngate.drivers.oda.driver import OdaDriver

__all__ = ["OdaDriver"]
