"""From stored verdicts to scores and a gate. Every interface shows these same results."""
