"""The rows that open every vocabulary. They stand apart so that tokenising needs no torch."""

PAD = 0
UNKNOWN = 1
FIRST_WORD = 2

# An n-gram's code is an int32: a bit that is set for characters and clear for words, its hash, and how often the
# text has it. Stored models fix these.
NGRAM_HASH_BITS = 23
NGRAM_COUNT_BITS = 7
