// The rows' text enters the page through textContent and attributes alone, so it is never read as markup.

const byId = (id) => document.getElementById(id);
const grid = byId("grid");
const cards = new Map();
const undoable = [];
let queue = Promise.resolve();
let waiting = 0;

// Requests go one at a time, so each starts from what the last one left.
function inTurn(work) {
  waiting += 1;
  queue = queue
    .then(work)
    .catch((error) => {
      byId("status").textContent = "";
      byId("problem").textContent = error.message;
    })
    .finally(() => (waiting -= 1));
  return queue;
}

async function call(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error("Not saved: hf-caption review has stopped. Start it again.");
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.error), { current: answer.cards?.[0] });
  document.title = `Review ${answer.name}`;
  byId("name").textContent = answer.name;
  byId("counts").textContent = `${answer.reviewed.toLocaleString()} of ${answer.total.toLocaleString()} reviewed`;
  return answer;
}

function say(message) {
  byId("problem").textContent = "";
  byId("status").textContent = message;
  byId("undo").disabled = undoable.length === 0;
}

function chip(text, label, onClick) {
  const button = Object.assign(document.createElement("button"), { textContent: text, title: label, onclick: onClick });
  button.setAttribute("aria-label", label);
  return button;
}

class Card {
  constructor(row) {
    this.element = byId("card").content.firstElementChild.cloneNode(true);
    this.box = this.part("textarea");
    this.part("h2").textContent = row.image;
    this.part("a").href = `photos/${row.id}?size=2048`;
    Object.assign(this.part("img"), { src: `photos/${row.id}`, alt: `The photo ${row.image}` });
    this.part(".accept").onclick = () => this.accept();
    this.box.onblur = () => this.saveTyped();
    this.element.onkeydown = (event) => this.onKey(event);
    this.show(row, true);
  }

  part(selector) {
    return this.element.querySelector(selector);
  }

  get isTypedIn() {
    return this.box.value !== this.shown;
  }

  show(row, replacesTyping = false) {
    if (replacesTyping || !this.isTypedIn) {
      this.box.value = row.caption;
      this.shown = this.box.value;
    }
    this.row = row;
    const state = row.reviewed ? "Reviewed" : row.review ? "Marked for review" : "";
    const trust = row.trust === null || row.reviewed ? "" : `trust ${Math.round(100 * row.trust)}%`;
    this.part(".state").textContent = [state, trust, row.error].filter(Boolean).join(", ");
    this.element.setAttribute("aria-label", [row.image, row.caption, state].filter(Boolean).join(": "));
    this.element.classList.toggle("reviewed", row.reviewed);
    this.element.classList.toggle("marked", row.review || Boolean(row.error));
    if (document.activeElement.matches(".phrases *, .keywords *") && this.element.contains(document.activeElement)) {
      this.element.focus(); // that button is about to go
    }
    const phrases = (row.phrases.length > 1 ? row.phrases : []).map(({ text, trust }, place) => {
      // A phrase's place holds only for the row as it was shown.
      const drop = () => this.change(() => this.row === row && { drop_phrase: place }, `Dropped “${text}”`);
      const button = chip(text, `Drop the phrase ${text}`, drop);
      button.classList.toggle("doubtful", trust !== null && trust < 0.5);
      return button;
    });
    const keywords = row.keywords.map((word) =>
      chip(word, `Remove the keyword ${word}`, () => this.change(() => ({ drop_keyword: word }), `Removed “${word}”`)),
    );
    this.part(".phrases").replaceChildren(...phrases);
    this.part(".keywords").replaceChildren(...keywords);
  }

  // `describe` is asked for the change when its turn has come.
  change(describe, message) {
    return inTurn(async () => {
      const change = describe();
      if (!change) return;
      try {
        const answer = await call(`rows/${this.row.id}`, { version: this.row.version, ...change });
        undoable.push(answer.undo);
        this.show(answer.cards[0], change.caption === this.box.value);
        say(`${message}: ${this.row.caption}`);
      } catch (error) {
        if (error.current) {
          this.show(error.current);
          this.hasConflict = this.isTypedIn;
          error.message += ` It now reads “${this.row.caption}”.`;
          if (this.hasConflict) error.message += " In the caption, press Enter to save yours, or Esc to keep that.";
        }
        throw error;
      }
    });
  }

  typed() {
    return this.isTypedIn && { caption: this.box.value };
  }

  // After a conflict, only Enter replaces the other change.
  saveTyped() {
    this.change(() => !this.hasConflict && this.typed(), "Saved");
  }

  accept() {
    this.change(() => !this.hasConflict && (this.typed() || (!this.row.reviewed && {})), "Accepted");
  }

  async move(step) {
    if (step > 0 && !this.element.nextElementSibling && !byId("more").hidden) await loadMore();
    const all = [...grid.children];
    all[Math.max(0, Math.min(all.length - 1, all.indexOf(this.element) + step))]?.focus();
  }

  onKey(event) {
    if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
    const action = event.target === this.box ? this.actionInBox(event) : this.actionOnCard(event);
    if (action) {
      event.preventDefault();
      action();
    }
  }

  actionInBox({ key }) {
    if (key !== "Enter" && key !== "Escape") return null;
    return () => {
      this.hasConflict = false;
      if (key === "Escape") this.show(this.row, true);
      else this.accept();
      this.element.focus();
    };
  }

  actionOnCard({ key, code, shiftKey, target, repeat }) {
    const digit = /^(?:Digit|Numpad)([1-9])$/.exec(code);
    if (digit) return () => repeat || this.part(shiftKey ? ".keywords" : ".phrases").children[digit[1] - 1]?.click();
    const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
    const steps = { j: 1, k: -1, arrowright: 1, arrowleft: -1, arrowdown: columns, arrowup: -columns };
    const name = key.toLowerCase();
    if (name in steps) return () => this.move(steps[name]);
    if (name === "a" || (name === "enter" && target === this.element)) {
      return () => {
        if (repeat) return;
        this.accept();
        this.move(1);
      };
    }
    return { e: () => this.box.focus(), u: undo, "/": () => byId("query").focus() }[name];
  }
}

async function load(after) {
  const parameters = { query: byId("query").value, show: byId("show").value, ...(after && { after }) };
  const answer = await call(`rows?${new URLSearchParams(parameters)}`);
  if (!after) {
    for (const [id, card] of cards) {
      if (card.isTypedIn) continue; // words that could not be saved stay in sight
      cards.delete(id);
      card.element.remove();
    }
  }
  for (const row of answer.cards.filter((each) => !cards.has(each.id))) {
    cards.set(row.id, new Card(row));
    grid.append(cards.get(row.id).element);
  }
  byId("more").hidden = !answer.more;
  return answer;
}

const loadMore = () => inTurn(() => load([...cards.keys()].at(-1)));
const search = () => inTurn(async () => say(`${(await load()).found.toLocaleString()} found`));

function undo() {
  inTurn(async () => {
    if (undoable.length === 0) return;
    const answer = await call(`undo/${undoable.pop()}`, {});
    if (answer.changed > 1) await load();
    else cards.get(answer.cards[0].id)?.show(answer.cards[0]);
    say(answer.changed > 1 ? `Undone in ${answer.changed.toLocaleString()} rows` : `Undone: ${answer.cards[0].caption}`);
    cards.get(answer.cards[0].id)?.element.focus();
  });
}

byId("replace").onsubmit = (event) => {
  event.preventDefault();
  const words = { old: byId("old").value, new: byId("new").value };
  inTurn(async () => {
    const answer = await call("replace", words);
    if (answer.changed) undoable.push(answer.undo);
    await load();
    say(`Replaced in ${answer.changed.toLocaleString()} of ${answer.total.toLocaleString()} rows`);
  });
};
byId("find").onsubmit = (event) => {
  event.preventDefault();
  search().then(() => grid.firstElementChild?.focus());
};
let pause;
byId("find").oninput = () => {
  clearTimeout(pause);
  pause = setTimeout(search, 200);
};
byId("find").addEventListener("submit", () => clearTimeout(pause));
byId("more").onclick = async () => {
  const last = grid.lastElementChild;
  await loadMore();
  last?.nextElementSibling?.focus();
};
byId("undo").onclick = undo;
addEventListener("keydown", (event) => {
  if ((event.ctrlKey || event.metaKey) && event.key === "z" && !event.target.matches("input, textarea")) undo();
});
addEventListener("beforeunload", (event) => {
  if (waiting || [...cards.values()].some((card) => card.isTypedIn)) event.preventDefault();
});

search().then(() => document.activeElement === document.body && grid.firstElementChild?.focus({ preventScroll: true }));
