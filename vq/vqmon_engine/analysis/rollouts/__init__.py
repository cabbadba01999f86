"""Guarded rollouts: an arm's share rises as its guardrails pass, and falls to 0 if one fails."""
