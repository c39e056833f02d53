import { unpack } from './frames';
import type { Source } from './source';

/** Data inside the page or the notebook, as base64. It never changes. */
export function embeddedSource(text: string): Source {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return { parts: unpack(bytes).parts, subscribe: () => () => undefined };
}
