// DOM and formatting functions. Event content is inserted as text nodes, never as markup.

/** Returns an element. Attributes that start with "on" are listeners; empty children are omitted. */
export function createElement(tag, attributes = {}, ...children) {
  const isSVG = ['svg', 'rect', 'title'].includes(tag);
  const element = isSVG ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) element.addEventListener(name.slice(2), value);
    else if (value !== false) element.setAttribute(name, value === true ? '' : value);
  }
  element.append(...removeEmpty(children));
  return element;
}

export const removeEmpty = (children) => children.flat(Infinity).filter((child) => child || child === 0);

/** Each column is [heading, class, function that returns a row's cell]. */
export function createTable(columns, rows) {
  const headings = columns.map(([heading, className]) =>
    createElement('th', { scope: 'col', class: className === 'number' && className }, heading),
  );
  return createElement(
    'table',
    {},
    createElement('thead', {}, createElement('tr', {}, headings)),
    createElement(
      'tbody',
      {},
      rows.map((row) =>
        createElement(
          'tr',
          {},
          columns.map(([, className, renderCell]) => createElement('td', { class: className }, renderCell(row))),
        ),
      ),
    ),
  );
}

export const createButton = (label, onclick, attributes) =>
  createElement('button', { type: 'button', onclick, ...attributes }, label);
export const createErrorSection = (error) => createElement('section', { class: 'error', role: 'alert' }, error.message);
export const createSelect = (options, selectedValue, attributes) =>
  createElement(
    'select',
    attributes,
    options.map(([value, label]) =>
      createElement('option', { value, selected: value === (selectedValue ?? '') }, label),
    ),
  );

export const formatNumber = (n) => n.toLocaleString('en');
export const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? '' : 's'}`;
export const formatTime = (at) => new Date(at).toLocaleString('sv'); // as 2027-01-04 12:00:00, in the browser's zone
export const truncateText = (text, maxLength) => (text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text);

export function formatDuration(seconds) {
  const [size, unit] = [
    [86400, 'd'],
    [3600, 'h'],
    [60, 'min'],
  ].find(([unitSeconds]) => seconds >= unitSeconds) ?? [1, 's'];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const formatAge = (since) => (since ? formatDuration(Math.max(0, Date.now() - new Date(since)) / 1000) : '');

/** Returns the link to a selection of dead letters. */
export const formatLink = (selection) =>
  `#${new URLSearchParams(Object.entries(selection).filter(([, value]) => value))}`;

export const dialog = document.getElementById('dialog');

export function showDialog(title, ...children) {
  dialog.setAttribute('aria-label', title);
  dialog.replaceChildren(createElement('h2', {}, title), ...removeEmpty(children));
  if (!dialog.open) dialog.showModal();
}
