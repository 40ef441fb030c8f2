"""The certificates, with every allowance for rounding. docs/bounds.md says why they hold."""
