"""The run folder: outcomes kept durably, under keys that cover all that they depend on."""
