"""The driver for Oda, the SDK server of DeepSeek Harness."""
