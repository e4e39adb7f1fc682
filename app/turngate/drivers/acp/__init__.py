"""The driver of any agent that speaks the Agent Client Protocol (ACP), version 1, on its pipes."""
