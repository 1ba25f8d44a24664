"use strict";
// What the page's scripts share. Text enters the page only as text nodes. Every list grows on request,
// so that the document stays small however much there is.

const byId = id => document.getElementById(id);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.flat().filter(Boolean));
  return made;
}
const span = (className, ...children) => element("span", {className}, ...children);

// growing draws the first items into a parent, and returns a button for more if there are any.
function growing(parent, items, first, draw) {
  let drawn = 0;
  const more = element("button", {className: "more"});
  const grow = () => {
    const added = items.slice(drawn, drawn + Math.max(first, Math.min(drawn, 8 * first))).flatMap(item => draw(item, drawn++));
    parent.append(...added);
    more.textContent = `Show more (${(items.length - drawn).toLocaleString("en")} left)`;
    more.hidden = drawn === items.length;
    return added;
  };
  more.onclick = () => grow().map(added => added.querySelector("summary, button")).find(Boolean)?.focus();
  grow();
  return more.hidden ? [] : [more];
}
