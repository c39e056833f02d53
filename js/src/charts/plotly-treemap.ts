/** plotly.js with only its treemap. It is a bundle of its own, loaded when one is first shown. */

import Plotly from 'plotly.js/lib/core';
import treemap from 'plotly.js/lib/treemap';

Plotly.register([treemap]);

export default Plotly;
