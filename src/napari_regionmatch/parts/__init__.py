"""Cho, Alahari and Ponce's graph models of parts, and their solvers."""
