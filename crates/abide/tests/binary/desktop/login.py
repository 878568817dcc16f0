"""A GTK 3 login form, in which Enter goes on to the password. That is in view only once it has had the focus."""

from pathlib import Path

import gi

gi.require_version("Gtk", "3.0")
from gi.repository import Gtk


def did(what):
    with open("effects", "a", encoding="utf-8") as effects:
        print(what, file=effects)


def go_on(_):
    secret.show()
    secret.grab_focus()
    did(name.get_text())


name, secret = Gtk.Entry(), Gtk.Entry(visibility=False, no_show_all=True)
name.connect("changed", lambda _: Path("typed").write_text(name.get_text(), encoding="utf-8"))
name.connect("activate", go_on)
secret.connect("activate", lambda _: did(f"Secret={secret.get_text()}"))
box = Gtk.Box(orientation=Gtk.Orientation.VERTICAL)
box.add(name)
box.add(secret)
window = Gtk.Window(title="Other", child=box)
window.set_default_size(200, 100)
window.move(0, 0)
window.show_all()
Gtk.main()
