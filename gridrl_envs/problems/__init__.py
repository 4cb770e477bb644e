"""The books' problems that are not grids. Each file has one function from an id's arguments to its Model."""

from gridrl_envs.problems import (
    access_control,
    baird,
    bandit,
    blackjack,
    car_rental,
    gambler,
    racetrack,
    river_swim,
    short_corridor,
    thousand_walk,
)
from gridrl_envs.suite import Entry

ENTRIES = {
    "Bandit": Entry(bandit.bandit, 1000, "The 10-armed testbed (Sutton & Barto, Section 2.3)"),
    "CarRental": Entry(car_rental.car_rental, 1000, "Jack's car rental (Sutton & Barto, Example 4.2)"),
    "Gambler": Entry(gambler.gambler, 100_000, "The gambler's problem (Sutton & Barto, Example 4.3)"),
    "BlackjackTextbook": Entry(
        blackjack.blackjack, 1000, "Blackjack from an endless deck (Sutton & Barto, Example 5.1)"
    ),
    "Racetrack": Entry(
        racetrack.racetrack, 100_000, "Steer a car round a bend (Sutton & Barto, Exercise 5.12)"
    ),
    "ThousandWalk": Entry(
        thousand_walk.thousand_walk, 100_000, "A walk over 1,000 states (Sutton & Barto, Example 9.1)"
    ),
    "AccessControl": Entry(
        access_control.access_control, 10_000, "Which customers to serve (Sutton & Barto, Example 10.2)"
    ),
    "Baird": Entry(baird.baird, 1000, "Off-policy learning that diverges (Sutton & Barto, Figure 11.1)"),
    "ShortCorridor": Entry(
        short_corridor.short_corridor, 1000, "A corridor with switched actions (Sutton & Barto, Example 13.1)"
    ),
    "RiverSwim": Entry(
        river_swim.river_swim, 5000, "A large reward upstream, for exploration (Strehl & Littman)"
    ),
}
