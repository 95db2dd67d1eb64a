"""The paper's controlled study (Appendix C). An agent is a vector of scores, and no model runs."""
