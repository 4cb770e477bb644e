"""Judging a policy: by playing it, by exact scores, and by recording what it does."""
