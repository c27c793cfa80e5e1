"""CIFAR-100's 8/20/100 tree.

The superclasses are Krizhevsky's (2009). The eight groups follow Garnot and Landrieu (2020).
"""

from hiermatch_mm.structures import Hierarchy

_TREE = {
    "aquatic_animals": {
        "aquatic_mammals": "beaver dolphin otter seal whale",
        "fish": "aquarium_fish flatfish ray shark trout",
    },
    "household_objects": {
        "food_containers": "bottle bowl can cup plate",
        "household_electrical_devices": "clock keyboard lamp telephone television",
        "household_furniture": "bed chair couch table wardrobe",
    },
    "invertebrates_and_reptiles": {
        "insects": "bee beetle butterfly caterpillar cockroach",
        "non-insect_invertebrates": "crab lobster snail spider worm",
        "reptiles": "crocodile dinosaur lizard snake turtle",
    },
    "land_mammals": {
        "large_carnivores": "bear leopard lion tiger wolf",
        "large_omnivores_and_herbivores": "camel cattle chimpanzee elephant kangaroo",
        "medium_mammals": "fox porcupine possum raccoon skunk",
        "people": "baby boy girl man woman",
        "small_mammals": "hamster mouse rabbit shrew squirrel",
    },
    "plants": {
        "flowers": "orchid poppy rose sunflower tulip",
        "fruit_and_vegetables": "apple mushroom orange pear sweet_pepper",
        "trees": "maple_tree oak_tree palm_tree pine_tree willow_tree",
    },
    "scenery": {
        "large_natural_outdoor_scenes": "cloud forest mountain plain sea",
    },
    "structures": {
        "large_man-made_outdoor_things": "bridge castle house road skyscraper",
    },
    "vehicles": {
        "vehicles_1": "bicycle bus motorcycle pickup_truck train",
        "vehicles_2": "lawn_mower rocket streetcar tank tractor",
    },
}

CIFAR100_HIERARCHY = Hierarchy.from_paths(
    ("group", "superclass", "class"),
    (
        (group, superclass, name)
        for group, superclasses in _TREE.items()
        for superclass, names in superclasses.items()
        for name in names.split()
    ),
)
