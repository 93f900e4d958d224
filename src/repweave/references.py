"""A work that a methods paragraph may cite."""

from dataclasses import dataclass, field

from repweave.wording import listed


@dataclass(frozen=True)
class Reference:
    authors: str  # as BibTeX lists them
    year: int
    title: str
    venue: str
    url: str
    details: dict[str, str] = field(default_factory=dict)
    kind: str = "article"

    @property
    def surnames(self) -> list[str]:
        return [author.split(",")[0] for author in self.authors.split(" and ")]

    @property
    def citation(self) -> str:
        names = self.surnames
        return f"{listed(names) if len(names) < 3 else names[0] + ' et al.'} ({self.year})"

    @property
    def text(self) -> str:
        where = ", ".join([self.venue, *self.details.values()]).replace("--", "–")
        return f"{listed(self.authors.split(' and '))} ({self.year}). {self.title}. {where}."

    @property
    def bibtex(self) -> str:
        fields = {
            "author": self.authors,
            "title": f"{{{self.title}}}",
            "journal" if self.kind == "article" else "booktitle": self.venue,
            **self.details,
            "year": str(self.year),
            "url": self.url,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items())
        return f"@{self.kind}{{{self.surnames[0].lower()}{self.year},\n{lines}}}"


PAPER = Reference(
    "Wu, J. and Saha, S. and Bo, Y. and Khosla, M.",
    2025,
    "Integrated representational signatures strengthen specificity in brains and models",
    "arXiv preprint arXiv:2510.20847",
    "https://arxiv.org/abs/2510.20847",
)
