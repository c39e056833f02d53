import { LabIcon } from '@jupyterlab/ui-components';

export const dashIcon = new LabIcon({
  name: 'dash-ext:curve',
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3 jp-icon-selectable" fill="#616161" d="M2 3h2v17h18v2H2z"/>
    <path fill="none" stroke="#2f8fd8" stroke-width="2.2" stroke-linecap="round"
      stroke-linejoin="round" d="M7 4.5l3 8.5 2.6-2.6 3.2 5.4 5.2.7"/>
  </svg>`,
});
