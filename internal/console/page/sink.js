// One sink's dead letters: the timeline, the causes and the newest events.
import { callAPI } from './api.js';
import { showChangeDialog } from './change.js';
import {
  createButton,
  truncateText,
  formatCount,
  createElement,
  formatLink,
  formatNumber,
  createSelect,
  formatDuration,
  createTable,
  formatTime,
} from './dom.js';
import { showDeadLetter } from './dead_letter.js';

export function renderToolbar(selection) {
  const setFilter = (name, value) => {
    location.hash = formatLink({ ...selection, [name]: value });
  };
  const createFilterSelect = (name, label, options) =>
    createSelect(options, selection[name], {
      id: name,
      'aria-label': label,
      onchange: (e) => setFilter(name, e.target.value),
    });
  return createElement(
    'div',
    { class: 'bar' },
    createElement('input', {
      id: 'search',
      type: 'search',
      value: selection.search ?? '',
      'aria-label': 'Search',
      placeholder: 'Search attributes, data and errors, then press Enter',
      onchange: (e) => setFilter('search', e.target.value),
    }),
    ['relay', 'cause'].map(
      (name) =>
        selection[name] &&
        createButton(`${name} ${selection[name]} ×`, () => setFilter(name, ''), { title: 'Remove this filter' }),
    ),
    createFilterSelect('since', 'Time', [
      ['', 'Any time'],
      ['1h', 'Last hour'],
      ['24h', 'Last day'],
      ['7d', 'Last week'],
    ]),
    createFilterSelect('show', 'State', [
      ['', 'Unresolved'],
      ['discarded', 'Discarded'],
      ['all', 'All'],
    ]),
  );
}

function renderChart({ start, step, counts }) {
  const barCount = Math.max(counts.length, 40);
  const padding = barCount - counts.length;
  const peak = Math.max(...counts);
  const formatBucketStart = (i) => formatTime((start + i * step) * 1000);
  const bars = counts.map((n, i) => {
    const height = Math.max(2, (100 * n) / peak);
    return (
      n > 0 &&
      createElement(
        'rect',
        { x: padding + i + 0.08, width: 0.84, y: 100 - height, height },
        createElement('title', {}, `${formatNumber(n)} from ${formatBucketStart(i)}`),
      )
    );
  });
  const caption = `up to ${formatNumber(peak)} in ${formatDuration(step)}`;
  return [
    createElement(
      'svg',
      {
        class: 'chart',
        viewBox: `0 0 ${barCount} 100`,
        preserveAspectRatio: 'none',
        role: 'img',
        'aria-label': `Dead letters over time, ${caption}`,
      },
      bars,
    ),
    createElement(
      'div',
      { class: 'axis' },
      [formatBucketStart(-padding), caption, formatBucketStart(counts.length)].map((text) =>
        createElement('span', {}, text),
      ),
    ),
  ];
}

function renderSkipNotices({ notEvents, firstNotEvent, tombstones, gaps }, ungrouped) {
  return [
    notEvents > 0 &&
      `Skipped ${formatCount(notEvents, 'record')} that are not valid CloudEvents; the first is at ${firstNotEvent}.`,
    tombstones > 0 && `Skipped ${formatCount(tombstones, 'tombstone')}.`,
    gaps > 0 && `Skipped ${formatCount(gaps, 'offset')} with no record.`,
    ungrouped > 0 && `${formatNumber(ungrouped)} more have other causes, which are too many to show.`,
  ].map((text) => text && createElement('p', { class: 'muted' }, text));
}

export async function renderSink(selection, signal) {
  const { causes, ungrouped, timeline, totals, warnings, letters } = await callAPI('summary', selection, signal);
  const noun = { discarded: 'discarded dead letter', all: 'dead letter' }[selection.show] ?? 'unresolved dead letter';
  const archiveWarning =
    totals.archiveError &&
    createElement(
      'section',
      { class: 'warn' },
      `Dead letters that only the archive contains are missing: ${totals.archiveError}`,
    );
  if (!totals.matched) {
    return [
      archiveWarning,
      createElement(
        'section',
        { class: 'empty', id: 'no-matches' },
        createElement(
          'h2',
          {},
          `No ${noun}s${selection.cause || selection.search || selection.relay || selection.since ? ' match' : ''}`,
        ),
        `${formatCount(totals.letters, 'dead letter')} read, of which ${formatNumber(totals.resolved)} are resolved.`,
      ),
      renderSkipNotices(totals, 0),
    ];
  }
  const actions =
    selection.show === 'discarded'
      ? [createButton('Restore…', () => showChangeDialog('restore', selection), { id: 'restore', class: 'primary' })]
      : [
          createButton('Discard…', () => showChangeDialog('discard', selection), { id: 'discard' }),
          createButton('Replay…', () => showChangeDialog('replay', selection), { id: 'replay', class: 'primary' }),
        ];
  return [
    archiveWarning,
    warnings.map((text) => createElement('section', { class: 'warn' }, text)),
    createElement(
      'section',
      {},
      createElement(
        'div',
        { class: 'bar' },
        createElement('h2', { id: 'total' }, formatCount(totals.matched, noun)),
        actions,
      ),
      renderChart(timeline),
    ),
    createElement(
      'section',
      { id: 'causes' },
      createElement('h2', {}, formatCount(causes.length, 'cause')),
      createTable(
        [
          [
            'Cause',
            'text nowrap',
            (c) => createElement('a', { href: formatLink({ ...selection, cause: c.id }) }, c.id),
          ],
          ['Count', 'number', (c) => formatNumber(c.count)],
          ['Status', '', (c) => c.code || '–'],
          ['Error', 'text', (c) => c.pattern || createElement('span', { class: 'muted' }, 'none recorded')],
          ['Destination', 'text', (c) => truncateText(c.destination, 200)],
          ['Types', 'text', (c) => c.types.map((type) => createElement('div', {}, truncateText(type, 80)))],
          [
            'First and last',
            'nowrap muted',
            (c) => [createElement('div', {}, formatTime(c.first)), createElement('div', {}, formatTime(c.last))],
          ],
        ],
        causes.slice(0, 200),
      ),
      causes.length > 200 && createElement('p', { class: 'muted' }, 'These are the 200 largest.'),
    ),
    createElement(
      'section',
      { id: 'letters' },
      createElement('h2', {}, letters.length < totals.matched ? `The newest ${letters.length}` : 'Dead letters'),
      createTable(
        [
          [
            'Event',
            'text',
            (l) => createButton(truncateText(l.id, 80), () => showDeadLetter(selection.sink, l), { class: 'link' }),
          ],
          ['Died', 'nowrap muted', (l) => formatTime(l.time)],
          ['Type', 'text', (l) => truncateText(l.type, 80)],
          ['State', 'nowrap', (l) => createElement('span', { class: l.state === 'delivered' && 'success' }, l.state)],
          ['Status', '', (l) => l.code || '–'],
          ['Error', 'text', (l) => truncateText(l.error, 120)],
        ],
        letters,
      ),
    ),
    renderSkipNotices(totals, ungrouped),
  ];
}
