"""How the exact answers are found quickly. Nothing outside `planning` imports from here."""
