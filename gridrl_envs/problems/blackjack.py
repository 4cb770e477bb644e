"""Blackjack: Sutton & Barto, Example 5.1."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import product
from typing import NamedTuple

from gridrl_envs.models import Model

CARDS = dict.fromkeys(range(1, 10), 1 / 13) | {10: 4 / 13}  # 1 is the ace
NATURAL = 22  # 21 in two cards beats every other 21


class Hand(NamedTuple):
    player: int
    dealer: int
    usable_ace: bool


@cache
def blackjack() -> Model:
    """The state is (player's sum from 12, dealer's card, usable ace). The actions are stick and hit.

    A natural has the sum 22, is settled whatever the action, and is no exploring start.
    """
    deal: dict[Hand, float] = defaultdict(float)
    for first, second, dealer in product(CARDS, repeat=3):
        dealt = (NATURAL, True) if {first, second} == {1, 10} else _add(*_add(0, False, first), second)
        for (total, ace), chance in _draw_to(12, *dealt).items():  # below 12, hitting cannot hurt
            deal[Hand(total, dealer, ace)] += CARDS[first] * CARDS[second] * CARDS[dealer] * chance
    model = Model.from_dynamics(_outcomes, deal, ["stick", "hit"], gamma=1)
    return replace(model, off_limits=[hand.player == NATURAL for hand in model.states])  # type: ignore[arg-type]


def _outcomes(hand: Hand, action: str) -> Iterator[tuple]:
    if hand.player == NATURAL:
        for card, chance in CARDS.items():
            yield chance, hand, 0 if {hand.dealer, card} == {1, 10} else 1, True
    elif action == "hit":
        for card, chance in CARDS.items():
            total, ace = _add(hand.player, hand.usable_ace, card)
            if total > 21:
                yield chance, hand, -1, True
            else:
                yield chance, Hand(total, hand.dealer, ace), 0, False
    else:
        for (total, _), chance in _draw_to(17, *_add(0, False, hand.dealer)).items():
            wins, draws = total > 21 or total < hand.player, total == hand.player
            yield chance, hand, 1 if wins else 0 if draws else -1, True


def _add(total: int, usable_ace: bool, card: int) -> tuple[int, bool]:
    """The sum with one more card, and whether it counts an ace as 11."""
    low = total - 10 * usable_ace + card
    return (low + 10, True) if (usable_ace or card == 1) and low <= 11 else (low, False)


@cache
def _draw_to(least: int, total: int, usable_ace: bool) -> dict[tuple[int, bool], float]:
    """The chance of each hand that comes of drawing until the sum is at least `least`."""
    if total >= least:
        return {(total, usable_ace): 1.0}
    hands: dict[tuple[int, bool], float] = defaultdict(float)
    for card, chance in CARDS.items():
        for hand, rest in _draw_to(least, *_add(total, usable_ace, card)).items():
            hands[hand] += chance * rest
    return hands
