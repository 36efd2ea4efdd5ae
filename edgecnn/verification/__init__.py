"""The one comparison that every check uses. docs/verification.md has the rules."""
