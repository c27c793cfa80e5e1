"""Installs the package, with the top-level `configs/` inside it."""

from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["hiermatch_mm*"]), "hiermatch_mm.configs"],
    package_dir={"hiermatch_mm.configs": "configs"},
    package_data={
        "hiermatch_mm": ["py.typed", "reports/*.html", "web/static/*"],
        "hiermatch_mm.configs": ["**/*.py"],
        "hiermatch_mm.datasets": ["data/*"],
    },
    include_package_data=False,
)
