"""Each operator's record, beside its torch form and its reader. Every file here is imported."""
