"""English word lists for lore and summaries. They are compared by stem."""

from functools import cache

from enliven._core import Index

_SMALL_TALK = """
    hello hi hey hiya greetings hail welcome goodbye bye farewell thanks thank cheers please sorry
    pardon excuse yes yeah yep aye nope nay ok okay alright sure oh ah hm hmm um well wow haha lol
    sir madam friend mate dear tell know hear say ask talk speak explain describe mention wonder
    think mean remember recall suppose guess want like need let get go will shall may must cannot
    don doesn didn isn aren wasn weren haven hasn wouldn couldn shouldn ain dont whats im ive
    anything something nothing everything anyone someone anybody somebody everyone thing stuff one
    else ever never really actually exactly quite maybe perhaps again still yet now today around
    anyway though because only even mine yours myself yourself lot bit kind sort true
    good nice fine great lovely glad
"""
_EVERYDAY = """
    morning afternoon evening night day week month year hour minute moment time tonight tomorrow
    yesterday soon late later early always often sometimes once ago long last next first second
    two three four five six seven ten hundred half few several every another enough less little
    old new young big small large high low short tall hot cold warm cool wet dry dark light heavy
    hard easy bad best better worse worst right wrong full empty busy free ready safe quiet loud
    happy sad tired hungry thirsty sick strong weak fast slow quick deep far near close open shut
    real strange funny beautiful pretty poor rich cheap expensive clean dirty fair whole different
    red blue green black white grey gray brown yellow
    come make take give keep put see look watch find show use try help work play live stay leave
    run walk ride sit stand wait stop start begin end finish turn move bring carry hold send meet
    call feel seem happen become buy sell pay cost owns owner eat drink sleep wake rest cook wash
    wear read write sing dance laugh love hate hope wish care mind lose win fall break build cut
    grow pass follow reach cross change learn believe understand forget visit travel return lie die
    hurt enjoy catch pull push throw pick set
    man woman people person folk boy girl child family home house place room door window wall floor
    way road street side part top back front down under behind inside outside away along across
    between against without until since left north south east west town village world life name
    word story news question answer idea problem trouble matter reason job business price money
    hand head eye face foot leg arm hair heart water food bread fire air ground stone wood tree
    weather rain sun wind snow sky dog cat horse bird hat coat boot shoe bed table chair bag
    color colour favorite favourite joke game fun luck
"""


def terms(text: str) -> list[str]:
    """The stems of a text's words, without stop words and small talk. Each comes once."""
    found = (stem for stem, is_stop_word in Index.stems(text) if not is_stop_word)
    return [it for it in dict.fromkeys(found) if it not in _stems_of(_SMALL_TALK)]


def is_everyday(stem: str) -> bool:
    """Whether the word is so common that two texts may share it by chance."""
    # The shortest words of other languages are their articles and pronouns.
    return len(stem) == 1 or len(stem.encode()) == 2 or stem in _stems_of(_EVERYDAY)


@cache
def _stems_of(words: str) -> frozenset[str]:
    return frozenset(stem for stem, _ in Index.stems(words))
