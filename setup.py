"""Maps schemas/ and config/ into the wheel. All other metadata is in pyproject.toml."""

from setuptools import find_namespace_packages, setup

setup(
    packages=[
        *find_namespace_packages(include=["simapp*"], exclude=["*.__pycache__"]),
        "simapp.schemas",
        "simapp.config",
        *(
            f"simapp.config.{folder}"
            for folder in find_namespace_packages("config", exclude=["*__pycache__"])
        ),
    ],
    package_dir={"simapp.schemas": "schemas", "simapp.config": "config"},
    package_data={"": ["*"]},
)
