"""The rows that open every vocabulary. They stand apart so that tokenising needs no torch."""

PAD = 0
UNKNOWN = 1
FIRST_WORD = 2
