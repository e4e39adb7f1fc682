"""What an authorized caller does with a session, or reads of it. `Session` joins these groups of methods."""
