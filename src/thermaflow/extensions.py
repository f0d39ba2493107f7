"""What a study adds to the general code, which names none. `thermaflow.studies` fills these in.

Each value is an import path, so that nothing is loaded before it is asked for.
"""

# A key of the campaign file, and a function from a campaign's keys to those keys without it.
CAMPAIGN_KEYS: dict[str, str] = {}
# A switch of `structure_search`, and a function from a reduced composition to the named
# structures that stand in for the prototypes. It gives none for a formula outside its family.
CANDIDATE_FAMILIES: dict[str, str] = {}
