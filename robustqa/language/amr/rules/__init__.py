"""From a labelled sentence to its graph."""

from robustqa.item import BLANK
from robustqa.language.amr.nodes import UNKNOWN, Node
from robustqa.language.srl.frames import Sentence


def sentence_graph(sentence: Sentence) -> Node | None:
    words = sentence.words
    rolesets = {frame.predicate: frame.roleset.replace(".", "-") for frame in sentence.frames}
    nodes = {
        place: Node(UNKNOWN if word.text == BLANK or word.xpos[0] == "W" else rolesets.get(place, word.lemma))
        for place, word in enumerate(words)
        if word.upos not in ("PUNCT", "DET", "ADP", "AUX", "PART")
    }
    if not nodes:
        return None
    top = nodes[next((place for place in nodes if words[place].head == place), min(nodes))]
    for place, node in nodes.items():
        head = words[place].head
        spans = [span for frame in sentence.frames if frame.predicate == head for span in frame.arguments]
        role = next((span.role for span in spans if span.first <= place <= span.last and len(span.role) == 4), "mod")
        nodes.get(head, top).add(role, node)
    return top
