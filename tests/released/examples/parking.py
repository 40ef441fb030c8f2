"""Drive towards a theatre: take a free space now, or hope for a nearer one?

banach solve examples/parking.py --total
"""

import banach

SPACES, FREE, GARAGE = 20, 0.15, 25


def actions(state):
    if state == "parked":
        return []
    _, space = state
    return ["park", "drive on"] if space == "free" else ["drive on"]


def outcomes(state, action):
    """Each outcome is (probability, next state, cost). Parking costs the walk that is left."""
    distance, _ = state
    if action == "park":
        yield 1, "parked", distance
    elif distance == 1:
        yield 1, "parked", GARAGE
    else:
        yield FREE, (distance - 1, "free"), 0
        yield 1 - FREE, (distance - 1, "taken"), 0


model = banach.from_function((SPACES, "taken"), actions, outcomes, minimize=True)

if __name__ == "__main__":
    solution = banach.solve(model, banach.FiniteHorizon(SPACES))
    farthest = max(state[0] for state, action in solution.policy.items() if action == "park")
    print(f"Take the first free space within {farthest} of the door.")
    print(f"The expected cost is {solution.start.value:.3f}.")
