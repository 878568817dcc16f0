"""A GTK 3 app with two windows. It appends what is done in it to the file `effects`."""

import os

import gi

gi.require_versions({"Gdk": "3.0", "Gtk": "3.0"})
from gi.repository import Gdk, GLib, Gtk


def did(what):
    with open("effects", "a", encoding="utf-8") as effects:
        print(what, file=effects)


def button(label):
    made = Gtk.Button(label=label, can_default=True)
    made.connect("clicked", lambda _: did(made.get_label().split()[0]))
    return made


def field(name, **more):
    made = Gtk.Entry(width_chars=4, activates_default=True, **more)
    made.connect("notify::text", lambda *_: made.get_text() and did(f"{name}={made.get_text()}"))
    return made, Gtk.Label(label=name, mnemonic_widget=made)


def ask(_):
    dialog = Gtk.MessageDialog(transient_for=window, title="Question", text="Sure?", buttons=Gtk.ButtonsType.YES_NO)
    did("yes" if dialog.run() == Gtk.ResponseType.YES else "no")
    dialog.destroy()


def turn():
    if not os.path.exists("turn"):
        return True
    os.remove("turn")
    turncoat.set_label("Buy all" if turncoat.get_label() == "Share" else "Erase all")
    did("turned")
    return True


Gdk.set_program_class("Files")
window, grid = Gtk.Window(title="Files", resizable=False), Gtk.Fixed()
bar, top, trash = Gtk.MenuBar(), Gtk.MenuItem(label="File", submenu=Gtk.Menu()), Gtk.MenuItem(label="Move to Trash")
trash.connect("activate", lambda _: did("Trash"))
top.get_submenu().append(trash)
bar.append(top)
send, turncoat, asking, off = button("Send"), button("Share"), Gtk.Button(label="Ask"), button("Off")
asking.connect("clicked", ask)
off.set_sensitive(False)
tabs = Gtk.Notebook()
tabs.append_page(Gtk.Label(label="Nothing due"), Gtk.Label(label="Home"))
tabs.append_page(button("Pay"), Gtk.Label(label="Bills"))
rows = [
    [bar, asking, off],
    field("Name"),
    field("Secret", visibility=False),
    [button("Keep"), button("Delete"), send],
    [tabs, None, turncoat],
]
# Each is 80 by 40, so the middle of the first is at 40,20.
for down, row in enumerate(rows):
    for across, widget in enumerate(row):
        if widget:
            widget.set_size_request(80, 40)
            grid.put(widget, across * 80, down * 40)
window.add(grid)
send.grab_default()
window.move(0, 0)
window.show_all()
other = Gtk.Window(title="Other", child=Gtk.Label(label="Elsewhere"))
other.set_default_size(80, 80)
other.move(300, 0)
other.show_all()
GLib.timeout_add(20, turn)
Gtk.main()
