"""A running studio, and its page in Chromium, driven as a user would."""

import os
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from support.daemons import program
from support.pipelines import REFOLD

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PATIENCE_MILLISECONDS = 45_000
PEOPLE = [
    {"id": 1, "home": {"city": "Oslo", "zip": "01"}, "age": "30"},
    {"id": 2, "home": {"city": "Lima", "zip": None}, "age": "n/a"},
]


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"), args=FLAGS)
        yield browser
        browser.close()


@contextmanager
def running_studio(folder):
    """Gives the link that `refold studio` prints."""
    command = [REFOLD, "studio", folder, "--no-browser"]
    environment = {**os.environ, "REFOLD_TOKEN": ""}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield next(line.strip() for line in process.stdout if "http://127.0.0.1" in line)
        finally:
            process.terminate()


def expect_yaml(studio, text):
    expect(studio.page.get_by_label("YAML", exact=True)).to_have_value(text)


def expect_status(studio, text):
    expect(studio.page.locator(".bar .status")).to_have_text(text)


class Studio:
    def __init__(self, page, link):
        self.page = page
        self.link = link
        self.settings = page.get_by_label("Settings", exact=True)
        self.results = page.get_by_label("Results", exact=True)
        page.set_default_timeout(PATIENCE_MILLISECONDS)
        expect.set_options(timeout=PATIENCE_MILLISECONDS)

    def settle(self):
        expect(self.page.locator(".home, .editor[aria-busy=false]")).to_be_attached()

    def open(self, file):
        self.page.goto(f"{self.link}#{file}")
        expect(self.page.locator(".title")).to_contain_text(file)
        self.settle()

    def click(self, name, inside=None, role="button"):
        (inside or self.page).get_by_role(role, name=name, exact=True).click()
        self.settle()

    def tab(self, name):
        self.click(name, role="tab")

    def field(self, label):
        return self.settings.get_by_label(label, exact=True).last

    def fill(self, label, text):
        self.field(label).fill(text)
        self.page.keyboard.press("Escape")
        self.settle()

    def choose(self, label, option):
        self.field(label).select_option(option)
        self.settle()

    def rows(self, labels, *rows):
        """Fills the rows of a mapping, adding each after the first."""
        for index, row in enumerate(rows):
            if index:
                self.settings.get_by_text("Add row").first.click()
            for label, text in zip(labels, row, strict=True):
                self.fill(label, text)

    def box(self, node):
        return self.page.locator(f'[data-node="{node}"]')

    def select(self, node):
        self.box(node).locator("button").click()
        self.settle()

    def new_pipeline(self, name):
        self.page.goto(self.link)
        self.page.get_by_role("button", name="New pipeline").click()
        self.page.get_by_label("Name", exact=True).fill(name)
        self.click("Create")
        expect(self.page.locator(".title")).to_contain_text(name)
        self.settle()

    def add_source(self, file):
        self.click("Source", self.page.get_by_label("Palette"))
        self.click(file)

    def add(self, component, after):
        """With the "+" after a node."""
        self.page.locator(f'[data-after="{after}"]').click()
        self.page.keyboard.type(component)
        self.page.keyboard.press("Enter")
        self.settle()

    def add_destination(self, path, after):
        self.add("Destination", after)
        self.fill("Path", path)

    def drag(self, start, end):
        end.scroll_into_view_if_needed()
        start.drag_to(end)
        self.settle()

    def run(self, status="Complete"):
        self.click("Run")
        expect(self.results.locator(".run .status")).to_have_text(status)

    def figure(self, name):
        return self.results.locator(f'[data-figure="{name}"]')
