"""The tables, figures and page of the theory's checks."""
