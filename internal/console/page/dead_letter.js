// One dead letter, with its data, its error and its outcomes.
import { callAPI } from './api.js';
import { showChangeDialog } from './change.js';
import { createButton, dialog, createElement, createErrorSection, showDialog, createTable, formatTime } from './dom.js';

const renderSection = (title, text) =>
  text && [createElement('h3', {}, title), createElement('pre', { tabindex: 0 }, text)];

export async function showDeadLetter(sink, { id, partition, offset }) {
  const selection = { sink, at: { partition, offset } };
  const closeButton = createButton('Close', () => dialog.close());
  const createActionButton = (action, label) => createButton(label, () => showChangeDialog(action, selection));
  try {
    const detail = await callAPI('letter', selection);
    showDialog(
      `Event ${id}`,
      createElement(
        'div',
        { class: 'bar' },
        createElement(
          'p',
          { class: 'muted' },
          `${detail.state}; dead-lettered ${formatTime(detail.time)}; partition ${partition}, offset ${offset}`,
        ),
        closeButton,
        detail.state === 'unresolved' && [
          createActionButton('discard', 'Discard…'),
          createActionButton('replay', 'Replay…'),
        ],
        detail.state === 'discarded' && createActionButton('restore', 'Restore…'),
      ),
      renderSection('Error', detail.error),
      renderSection('Data', detail.data),
      renderSection('Data, in base64', detail.dataBase64),
      detail.history.length > 0 && [
        createElement('h3', {}, 'Outcome history'),
        createTable(
          [
            ['When', 'nowrap', (o) => formatTime(o.when)],
            ['State', 'nowrap', (o) => o.state],
            ['Who', '', (o) => o.who],
            ['Why', 'text', (o) => o.why],
          ],
          detail.history,
        ),
      ],
      createElement('h3', {}, 'Attributes'),
      createTable(
        [
          ['Name', 'text nowrap', (a) => a.name],
          ['Value', 'text', (a) => a.value],
        ],
        detail.attributes.filter((a) => a.name !== 'knativeerrordata'),
      ),
    );
  } catch (error) {
    showDialog(`Event ${id}`, createErrorSection(error), createElement('div', { class: 'bar actions' }, closeButton));
  }
}
