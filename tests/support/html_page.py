"""A written page as a browser would parse it, and text that must not become markup."""

from html.parser import HTMLParser

MARKUP = '<script>alert("$\\x$")</script><img src=x>{{ 7*7 }}[bold]&amp;'


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data.strip())
