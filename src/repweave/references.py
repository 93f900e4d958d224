"""The works that a methods paragraph may cite."""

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


_NEURIPS = "Advances in Neural Information Processing Systems"

PAPER = Reference(
    "Wu, J. and Saha, S. and Bo, Y. and Khosla, M.",
    2025,
    "Integrated representational signatures strengthen specificity in brains and models",
    "arXiv preprint arXiv:2510.20847",
    "https://arxiv.org/abs/2510.20847",
)
SNF = Reference(
    "Wang, B. and Mezlini, A. M. and Demir, F. and Fiume, M. and Tu, Z. and Brudno, M. "
    "and Haibe-Kains, B. and Goldenberg, A.",
    2014,
    "Similarity network fusion for aggregating data types on a genomic scale",
    "Nature Methods",
    "https://doi.org/10.1038/nmeth.2810",
    {"volume": "11", "pages": "333--337"},
)
RSA = Reference(
    "Kriegeskorte, N. and Mur, M. and Bandettini, P. A.",
    2008,
    "Representational similarity analysis - connecting the branches of systems neuroscience",
    "Frontiers in Systems Neuroscience",
    "https://doi.org/10.3389/neuro.06.004.2008",
    {"volume": "2", "pages": "4"},
)
CKA = Reference(
    "Kornblith, S. and Norouzi, M. and Lee, H. and Hinton, G.",
    2019,
    "Similarity of neural network representations revisited",
    "International Conference on Machine Learning",
    "https://arxiv.org/abs/1905.00414",
    {"pages": "3519--3529"},
    "inproceedings",
)
SOFT_MATCHING = Reference(
    "Khosla, M. and Williams, A. H.",
    2024,
    "Soft Matching Distance: A metric on neural representations that captures single-neuron tuning",
    "Proceedings of UniReps: the First Workshop on Unifying Representations in Neural Models",
    "https://proceedings.mlr.press/v243/khosla24a.html",
    {"series": "PMLR", "volume": "243", "pages": "326--341"},
    "inproceedings",
)
PROCRUSTES = Reference(
    "Williams, A. H. and Kunz, E. and Kornblith, S. and Linderman, S. W.",
    2021,
    "Generalized shape metrics on neural representations",
    _NEURIPS,
    "https://arxiv.org/abs/2110.14739",
    {"volume": "34"},
    "inproceedings",
)
PREDICTIVITY = Reference(
    "Yamins, D. L. K. and Hong, H. and Cadieu, C. F. and Solomon, E. A. and Seibert, D. "
    "and DiCarlo, J. J.",
    2014,
    "Performance-optimized hierarchical models predict neural responses in higher visual cortex",
    "Proceedings of the National Academy of Sciences",
    "https://doi.org/10.1073/pnas.1403112111",
    {"volume": "111", "pages": "8619--8624"},
)
SVCCA = Reference(
    "Raghu, M. and Gilmer, J. and Yosinski, J. and Sohl-Dickstein, J.",
    2017,
    "SVCCA: Singular vector canonical correlation analysis for deep learning dynamics and "
    "interpretability",
    _NEURIPS,
    "https://arxiv.org/abs/1706.05806",
    {"volume": "30"},
    "inproceedings",
)
PWCCA = Reference(
    "Morcos, A. and Raghu, M. and Bengio, S.",
    2018,
    "Insights on representational similarity in neural networks with canonical correlation",
    _NEURIPS,
    "https://papers.nips.cc/paper/2018/file/a7a3d70c6d17a73140918996d03c014f-Paper.pdf",
    {},
    "inproceedings",
)
ALL = (PAPER, SNF, RSA, CKA, SOFT_MATCHING, PROCRUSTES, PREDICTIVITY, SVCCA, PWCCA)
