"""Every row of Tables 1 to 7 of the HierMatch paper (Garg et al., WACV 2022), with the paper's figures."""

from dataclasses import dataclass

# Method, budget, top-1 and top-5. "0.33" after a colon is the paper's spread.
_TABLES = {
    (1, "cifar100"): """
        supervised 45000 79.98 93.91 | supervised 10000 61.37 83.24 | supervised 45000,0 78.13 93.69
        mixmatch 10000 71.69:0.33 90.53 | mixmatch 10000,0 73.42:0.08 91.20:0.10
        fixmatch 10000 77.40:0.12 94.3 | fixmatch 10000,0 77.61:0.06 94.70:0.14""",
    (2, "cifar100"): """
        mixmatch 10000 71.69:0.33 90.53 | mixmatch 10000,0 73.42:0.08 91.20:0.10
        mixmatch 10000,0,0 72.85:0.56 91.20:0.20 | mixmatch 8000,2000 72.62:0.10 90.83:0.27
        mixmatch 7000,2000,1000 71.68:0.59 90.41:0.11 | mixmatch 6000,4000 71.93:0.26 90.34:0.09
        mixmatch 6000,2000,2000 72.04:0.37 90.33:0.26 | mixmatch 5000,5000 71.10:0.18 90.00:0.09
        mixmatch 5000,3000,2000 70.99:0.24 89.73:0.24""",
    (3, "cifar100"): """
        mixmatch 400 24.31:0.22 37.87:0.62 | mixmatch 400,0 31.39:1.86 47.73:1.50
        mixmatch 300,100 28.38:0.65 45.32:1.39""",
    (4, "cifar100"): """
        fixmatch 10000 77.40:0.12 94.3 | fixmatch 10000,0 77.61:0.06 94.70:0.14
        fixmatch 8000,2000 77.10:0.16 94.53:0.08 | fixmatch 5000,5000 76.06:0.15 94.12:0.12""",
    # The second row's top-5 is printed as 50.86, below its top-1, so it is left out.
    (5, "nabirds"): """
        supervised 18957 69.94 88.37 | supervised 4972 55.71 | supervised 18957,0,0 71.39 88.78
        mixmatch 4972 61.31:0.23 81.86:0.09 | mixmatch 4972,0,0 62.33:0.24 82.20:0.34""",
    # The paper's percentages are loose. These are the counts in its caption.
    (6, "nabirds"): """
        mixmatch 4972 61.31:0.23 81.86:0.09 | mixmatch 4972,0 62.83:0.48 83.36:0.29
        mixmatch 4972,0,0 62.33:0.24 82.20:0.34 | mixmatch 3977,995 61.54:0.22 82.45:0.25
        mixmatch 3977,995,0 60.49:0.81 80.03:1.68 | mixmatch 3977,0,995 59.33:1.04 78.80:1.82
        mixmatch 3475,1497 60.03:0.60 81.01:0.89 | mixmatch 3475,991,506 59.39:0.82 79.03:1.50""",
    (7, "cifar100"): """
        mixmatch 5000,0 67.92 | mixmatch 5000,5000 71.21 | mixmatch 6000,0 69.65 | mixmatch 6000,4000 71.72
        mixmatch 8000,0 70.78 | mixmatch 8000,2000 72.61 | mixmatch 10000,0 73.51 | mixmatch 10000,5000 74.91""",
}


@dataclass(frozen=True)
class Row:
    table: int
    dataset: str
    method: str
    budget: tuple[int, ...]
    top1: str
    top5: str = ""

    @property
    def budget_text(self) -> str:
        """As the paper writes it: (8k, 2k, -)."""
        counts = [f"{count // 1000}k" if count and count % 1000 == 0 else str(count) for count in self.budget]
        return f"({', '.join([*counts, '-', '-'][:3])})"


ROWS = [
    Row(table, dataset, method, tuple(map(int, budget.split(","))), *(text.replace(":", " ± ") for text in figures))
    for (table, dataset), rows in _TABLES.items()
    for method, budget, *figures in map(str.split, rows.strip().replace("\n", "|").split("|"))
]
