// Renders the view for the URL's fragment, and handles keyboard shortcuts.
import { storeToken } from './api.js';
import { dialog, createElement, removeEmpty, createErrorSection } from './dom.js';
import { renderOverview } from './overview.js';
import { renderSink, renderToolbar } from './sink.js';

const view = document.getElementById('view');
let abortController = new AbortController();

async function renderView() {
  storeToken();
  abortController.abort();
  const { signal } = (abortController = new AbortController());
  const selection = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  document.getElementById('sink-name').textContent = selection.sink ?? '';
  view.setAttribute('aria-busy', true);
  for (const staleButton of view.querySelectorAll('#replay, #discard, #restore')) staleButton.disabled = true; // they belong to the previous selection
  if (!view.firstChild) view.append(createElement('p', { class: 'empty' }, 'Reading from Kafka…'));
  const content = await (selection.sink ? renderSink(selection, signal) : renderOverview(signal)).catch(
    createErrorSection,
  );
  if (signal.aborted) return;
  const focusedID = document.activeElement.id;
  view.replaceChildren(...removeEmpty([selection.sink && renderToolbar(selection), content]));
  view.setAttribute('aria-busy', false);
  document.getElementById(focusedID)?.focus();
}

function moveFocus(step) {
  const rows = [...view.querySelectorAll('tbody tr')].map((row) => row.querySelector('a, button')).filter(Boolean);
  rows[Math.max(0, rows.indexOf(document.activeElement) + step)]?.focus();
}

const keyHandlers = {
  '/': () => document.getElementById('search')?.focus(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  r: () => document.getElementById('replay')?.click(),
  g: renderView,
};

addEventListener('keydown', (event) => {
  if (
    keyHandlers[event.key] &&
    !dialog.open &&
    !event.target.matches('input, select') &&
    !event.ctrlKey &&
    !event.metaKey &&
    !event.altKey
  ) {
    event.preventDefault();
    keyHandlers[event.key]();
  }
});

const theme = document.documentElement.dataset;
theme.theme = sessionStorage.theme ?? '';
document.getElementById('theme').addEventListener('click', () => {
  const isDark = theme.theme ? theme.theme === 'dark' : matchMedia('(prefers-color-scheme: dark)').matches;
  sessionStorage.theme = theme.theme = isDark ? 'light' : 'dark';
});
document.getElementById('refresh').addEventListener('click', renderView);
addEventListener('hashchange', renderView);
addEventListener('changed', renderView);
renderView();
