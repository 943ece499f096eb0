"""Two images choose their objects together."""
