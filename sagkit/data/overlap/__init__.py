"""Exact and near duplicates within and between splits, and the audit that reports them."""
