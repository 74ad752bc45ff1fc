"""The verbs: short scripts over the rest."""
