"""Reads a lineage page as a person would: its boxes, its edges and its words."""

import csv
import io
import re
from dataclasses import dataclass
from html import unescape
from xml.etree import ElementTree

from pipeledger.model.datasets import parse_dataset
from pipeledger.model.ids import DEFAULT, PipelineId
from tests.integration.web.test_dag_access import ADMIN, get


def of_dataset(dataset, query=""):
    dataset = parse_dataset(dataset) if isinstance(dataset, str) else dataset
    return f"/lineage?dataset={dataset.key(DEFAULT)}{query}"


def of_pipeline(name, project=DEFAULT):
    return f"/lineage?pipeline={PipelineId(name, project, DEFAULT).key}"


@dataclass(frozen=True)
class Box:
    #: Its whole name, from the tooltip.
    name: str
    #: What is written on it.
    label: tuple[str, str]
    state: str
    classes: set[str]
    href: str
    #: The address of each button, by its name.
    buttons: dict[str, str]


class LineagePage:
    def __init__(self, path, user=ADMIN):
        self._path, self._user = path, user
        [answer] = get(user, path)
        assert answer.status_code == 200, answer.text
        self.html = answer.text
        main = self.html.partition("<main")[2].replace("<wbr>", "")
        self.words = " ".join(unescape(re.sub("</?(a|b)\\b[^>]*>", "", main, flags=re.DOTALL)).split())
        self.words = " ".join(re.sub("<[^>]*>", " ", self.words).split())
        found = re.search(r'<g id="drawing".*</g>', self.html, re.DOTALL)
        drawing = ElementTree.fromstring(f"<g>{found[0].replace('data-swap', '')}" if found else "<g/>")
        by_id = {one.get("id"): _box(one) for one in drawing.iterfind("g/g")}
        self.all_boxes = list(by_id.values())
        self.boxes = {box.name: box for box in self.all_boxes}
        #: By the names of its ends: each edge's classes.
        self.edges = {
            (by_id[one.get("data-from")].name, by_id[one.get("data-to")].name): set(one.get("class").split()) - {"edge"}
            for one in drawing.iterfind("g/path")
        }
        self.captions = ["".join(line.text for line in one.iterfind("tspan")) for one in drawing.iterfind("g/text")]

    def press(self, box, words):
        [href] = [href for name, href in self.boxes[box].buttons.items() if words in name]
        return LineagePage(href.partition("#")[0], self._user)

    def listed(self, *fields):
        [answer] = get(self._user, f"{self._path}&format=csv")
        rows = csv.DictReader(io.StringIO(answer.content.decode("utf-8-sig")))
        return [tuple(row[field] for field in fields) for row in rows]


def _box(group):
    link, *buttons = group.findall("a")
    context, label, state = ("".join(text.itertext()) for text in link.iter("text"))
    name = link.find("title").text.partition("\n")[0]
    named = {button.get("aria-label"): button.get("href") for button in buttons}
    return Box(name, (context, label), state, set(group.get("class").split()), link.get("href"), named)
