"""Studies: what each asks for, how it is run, nested searches, and the final fit."""
