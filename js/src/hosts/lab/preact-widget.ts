import { Widget } from '@lumino/widgets';
import { type ComponentChild, render } from 'preact';

/** A Lumino widget that shows Preact content, and ends its polling when disposed. */
export class PreactWidget extends Widget {
  draw(content: ComponentChild): void {
    if (!this.isDisposed) render(content, this.node);
  }

  override dispose(): void {
    this.draw(null);
    super.dispose();
  }
}
