"""Figures to test against, by name. An entry's `kind` says if it is printed, model-read or computed.

sb: Sutton & Barto, Reinforcement Learning: An Introduction, 2nd edition.
zhao: Zhao, Mathematical Foundations of Reinforcement Learning.
aima3, aima4: Russell & Norvig, Artificial Intelligence: A Modern Approach, 3rd and 4th editions.
"""

import json
from pathlib import Path

FILES = sorted((Path(__file__).parent / "data").glob("published*.json"))
PUBLISHED = {name: entry for file in FILES for name, entry in json.loads(file.read_text()).items()}
