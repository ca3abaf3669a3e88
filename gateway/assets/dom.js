// DOM helpers and notices.
export const CONNECTION_ERROR = 'The connection broke. Try again.';
/** Undefined on public pages. */
export const userId = document.body.dataset.user;

export const findElement = (selector, root = document) => root.querySelector(selector);

export function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const createButton = (label, onclick) => createElement('button', { type: 'button', className: 'small', onclick }, label);

export function delegateEvent(type, selector, handler, options) {
  const dispatch = (event) => {
    const element = event.target.closest?.(selector);
    if (element) handler(element, event);
  };
  document.addEventListener(type, dispatch, options);
}

/** `crypto.randomUUID` needs a secure context, which the public upload page may lack. */
export const createRequestId = () => Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, '0')).join('');

export function showNotice(text, isError = false) {
  const notice = createElement('p', { className: isError ? 'toast bad' : 'toast' }, text);
  // A modal dialog covers `#notices`.
  (findElement('dialog[open] .notices') ?? findElement('#notices')).replaceChildren(notice);
  setTimeout(() => notice.remove(), isError ? 12000 : Math.max(3500, text.length * 90));
}

/** Stores a notice for the next dashboard page that this tab loads. */
export function queueNotice(text, isError = false) {
  sessionStorage.queuedNotice = JSON.stringify([text, isError]);
}

export function showQueuedNotice() {
  if (sessionStorage.queuedNotice) showNotice(...JSON.parse(sessionStorage.queuedNotice));
  sessionStorage.removeItem('queuedNotice');
}
